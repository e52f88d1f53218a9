-- A write that was planned for an approval prompt. Its audit row has the decision and the outcome.
CREATE TABLE writes (
    audit_id INTEGER PRIMARY KEY REFERENCES audit ON DELETE CASCADE,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    job_id INTEGER NOT NULL,                    -- no foreign key: the write outlives its job
    state TEXT NOT NULL,                        -- pending, offered, closed
    updated_at REAL NOT NULL,
    nonce TEXT,                                 -- of the prompt that showed it last, or that offers it again
    plan TEXT NOT NULL,                         -- JSON: the call, and the row before it
    verification TEXT,                          -- JSON: the row after it
    error TEXT,                                 -- why the app refused it
    undone_id INTEGER                           -- the write that this one reverses
);
CREATE INDEX writes_sender ON writes (sender_id, state);
CREATE INDEX writes_undone ON writes (undone_id) WHERE undone_id NOT NULL;

ALTER TABLE approval_prompts ADD COLUMN nonce TEXT NOT NULL DEFAULT '';
ALTER TABLE approval_calls DROP COLUMN tool;
ALTER TABLE approval_calls DROP COLUMN arguments;
ALTER TABLE approval_calls DROP COLUMN snapshot;
