-- Moves queued work and approval prompts out of `inbox`, which from now on only deduplicates.

-- A row exists from the trigger until the job ends.
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    created_at REAL NOT NULL,
    trigger TEXT NOT NULL,                      -- message
    phase TEXT NOT NULL DEFAULT 'waiting',      -- waiting, running
    message_id INTEGER,                         -- the platform's id, if a message is the trigger
    payload TEXT NOT NULL                       -- JSON
);
CREATE INDEX jobs_sender ON jobs (sender_id);

CREATE TABLE approval_prompts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    message_id INTEGER,                         -- of the message with the buttons
    elements TEXT                               -- JSON: that message's text; NULL once it shows an outcome
);
CREATE INDEX approval_prompts_job ON approval_prompts (job_id);

CREATE TABLE approval_calls (
    prompt_id INTEGER NOT NULL REFERENCES approval_prompts ON DELETE CASCADE,
    position INTEGER NOT NULL,
    audit_id INTEGER NOT NULL,                  -- that row has the decision and the outcome
    tool TEXT,                                  -- NULL for a call from schema version 1
    arguments TEXT,                             -- JSON
    snapshot TEXT,                              -- JSON: the row as the prompt showed it
    PRIMARY KEY (prompt_id, position)
) WITHOUT ROWID;

INSERT INTO jobs (id, sender_id, created_at, trigger, phase, message_id, payload)
SELECT rowid, sender_id, at, 'message', phase, message_id, message FROM inbox WHERE phase != 'done';

INSERT INTO approval_prompts (id, job_id, message_id, elements)
SELECT rowid, rowid, json_extract(question, '$.message'), json_extract(question, '$.pieces')
FROM inbox WHERE phase != 'done' AND write_id NOT NULL;

INSERT INTO approval_calls (prompt_id, position, audit_id)
SELECT rowid, 0, write_id FROM inbox WHERE phase != 'done' AND write_id NOT NULL;

CREATE TABLE inbox_ids (
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    message_id INTEGER NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (sender_id, message_id)
);
INSERT INTO inbox_ids SELECT sender_id, message_id, at FROM inbox;
DROP TABLE inbox;
ALTER TABLE inbox_ids RENAME TO inbox;
CREATE INDEX inbox_at ON inbox (at);
