-- Times are Unix seconds. A secret is either sealed (`secret`) or linked (`secret_file`).
-- AUTOINCREMENT keeps a new row from inheriting the id, and so the running work, of a removed one.

CREATE TABLE instance (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    key_id BLOB,                                -- the key that seals new secrets
    on_since REAL,                              -- NULL while the global switch is off
    restored_at REAL NOT NULL DEFAULT 0,        -- what ran before this may have left no record
    aged_to REAL NOT NULL                       -- the time that records were last pruned for
);
INSERT INTO instance (id, aged_to) VALUES (1, strftime('%s', 'now'));

CREATE TABLE settings (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;

CREATE TABLE tokens (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    url TEXT NOT NULL,
    secret BLOB,
    secret_file TEXT,
    external INTEGER NOT NULL DEFAULT 0,
    expires_at REAL
);

CREATE TABLE providers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    kind TEXT NOT NULL,
    url TEXT NOT NULL,
    model TEXT NOT NULL,
    secret BLOB,
    secret_file TEXT
);

CREATE TABLE personas (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    prompt TEXT NOT NULL,
    skills TEXT NOT NULL DEFAULT '[]',          -- JSON: names, or ["*"] for all
    provider_id INTEGER REFERENCES providers,
    model TEXT
);
INSERT INTO personas (id, name, prompt)
VALUES (1, 'default', 'You help a trader with the records in their OpenTraderWorld workspace.');

CREATE TABLE skills (
    name TEXT PRIMARY KEY COLLATE NOCASE,
    description TEXT NOT NULL,
    enabled INTEGER NOT NULL,
    body TEXT NOT NULL
);

CREATE TABLE bindings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    platform TEXT NOT NULL,
    secret BLOB,
    secret_file TEXT,
    token_id INTEGER NOT NULL UNIQUE REFERENCES tokens,
    persona_id INTEGER NOT NULL DEFAULT 1 REFERENCES personas,
    provider_id INTEGER REFERENCES providers,
    model TEXT,
    enabled_since REAL,                         -- NULL while disabled
    -- The rest is the worker's to write.
    bot_id TEXT,
    bot_name TEXT,
    link TEXT NOT NULL DEFAULT 'idle',          -- idle, connecting, connected, retrying, stopped, demo
    link_reason TEXT NOT NULL DEFAULT '',
    trouble TEXT NOT NULL DEFAULT '',           -- why the last message got no answer
    session_clock REAL NOT NULL DEFAULT 0,
    UNIQUE (platform, bot_id)
);

CREATE TABLE pairing_codes (
    binding_id INTEGER PRIMARY KEY REFERENCES bindings ON DELETE CASCADE,
    digest BLOB,                                -- NULL once too many wrong codes cancelled it
    expires_at REAL NOT NULL,
    misses TEXT NOT NULL DEFAULT '{}'           -- JSON: wrong codes by user
);

-- A sender has one chat, so the chat's own facts are here too.
CREATE TABLE senders (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    binding_id INTEGER NOT NULL REFERENCES bindings ON DELETE CASCADE,
    user TEXT NOT NULL,
    name TEXT NOT NULL,
    paired_at REAL NOT NULL,
    address TEXT,                               -- the platform's id of the chat
    first_message INTEGER NOT NULL DEFAULT 0,   -- earlier ones were a stranger's
    cursor INTEGER NOT NULL DEFAULT 0,          -- no message up to this one is missing
    provider_id INTEGER REFERENCES providers ON DELETE SET NULL,
    model TEXT,
    read_outside INTEGER NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    cost REAL,
    UNIQUE (binding_id, user)
);

CREATE TABLE inbox (
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    message_id INTEGER NOT NULL,
    at REAL NOT NULL,
    phase TEXT NOT NULL DEFAULT 'waiting',      -- waiting, running, done
    message TEXT,                               -- JSON, until done
    question TEXT,                              -- JSON, while a question shows its buttons
    write_id INTEGER,                           -- the audit row of the run's latest write
    PRIMARY KEY (sender_id, message_id)
);
CREATE INDEX inbox_open ON inbox (sender_id, message_id) WHERE phase != 'done';
CREATE INDEX inbox_at ON inbox (at);

CREATE TABLE turns (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    at REAL NOT NULL,
    steps TEXT NOT NULL                         -- JSON
);
CREATE INDEX turns_sender ON turns (sender_id);
CREATE INDEX turns_at ON turns (at);

CREATE TABLE usage (
    binding_id INTEGER NOT NULL REFERENCES bindings ON DELETE CASCADE,
    day TEXT NOT NULL,                          -- in the owner's time zone
    tokens INTEGER NOT NULL,
    cost REAL,
    PRIMARY KEY (binding_id, day)
) WITHOUT ROWID;

-- Holds names, not ids: the trail outlives what it speaks of.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at REAL NOT NULL,
    kind TEXT NOT NULL,                         -- pairing, setting, refusal, read, write
    binding TEXT COLLATE NOCASE,
    platform TEXT,
    sender TEXT,
    action TEXT NOT NULL,
    detail TEXT,
    decision TEXT,
    outcome TEXT,
    count INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX audit_at ON audit (at);
CREATE INDEX audit_kind ON audit (kind);
CREATE INDEX audit_binding ON audit (binding);
CREATE INDEX audit_binding_kind ON audit (binding, kind);
CREATE INDEX audit_sender ON audit (sender);
