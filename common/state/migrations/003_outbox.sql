-- A keyed hash of the latest text of a message, which tells an edit from a redelivery.
ALTER TABLE inbox ADD COLUMN digest BLOB;

-- The running job whose turn this message joined.
ALTER TABLE jobs ADD COLUMN parent_id INTEGER REFERENCES jobs ON DELETE CASCADE;
-- JSON: the ids of the messages that show unfinished text, which are deleted after a crash.
ALTER TABLE jobs ADD COLUMN draft_ids TEXT;
CREATE INDEX jobs_parent ON jobs (parent_id) WHERE parent_id NOT NULL;

-- `text` now holds only the sender's own words.
UPDATE jobs SET payload = json_set(
    payload, '$.text', NULL, '$.forwarded_text', coalesce(json_extract(payload, '$.text'), '')
) WHERE json_extract(payload, '$.forwarded');

-- Output that is not yet delivered, in order.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    idempotency_key TEXT NOT NULL UNIQUE,
    created_at REAL NOT NULL,
    action TEXT NOT NULL,                       -- send, edit, delete
    message_id INTEGER,                         -- the target; for a send, the draft that it replaces
    content TEXT NOT NULL,                      -- JSON
    file BLOB,
    timeout_count INTEGER NOT NULL DEFAULT 0,
    held_since REAL                             -- when the gate closed on it
);
CREATE INDEX outbox_sender ON outbox (sender_id);
