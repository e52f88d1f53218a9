-- A schedule has either `cron` or a single time, and either `prompt` or `report`.
CREATE TABLE schedules (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    cron TEXT,
    prompt TEXT,
    report TEXT,
    zone TEXT NOT NULL,                         -- in which `next_run_at` was computed
    next_run_at REAL,                           -- NULL while paused, and after a single run has started
    is_paused INTEGER NOT NULL DEFAULT 0,
    has_untrusted_content INTEGER NOT NULL,
    failure_count INTEGER NOT NULL DEFAULT 0,   -- in a row
    last_run_at REAL,
    last_outcome TEXT,
    last_answer TEXT NOT NULL DEFAULT '',
    is_last_answer_untrusted INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX schedules_sender ON schedules (sender_id);
CREATE INDEX schedules_due ON schedules (next_run_at);

CREATE TABLE notes (
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    slug TEXT NOT NULL,
    content TEXT NOT NULL,
    has_untrusted_content INTEGER NOT NULL,
    PRIMARY KEY (sender_id, slug)
);

-- A row exists while the sender awaits a notification.
CREATE TABLE subscriptions (
    sender_id INTEGER PRIMARY KEY REFERENCES senders ON DELETE CASCADE,
    forwarding_since REAL,                      -- set by /notify on
    reminders TEXT NOT NULL,                    -- JSON: the times of each reminder made in this chat, by id
    seen_until REAL NOT NULL,                   -- no notification up to this time is new
    seen_times TEXT NOT NULL,                   -- JSON: the time of each later one that is not new, by id
    next_poll_at REAL NOT NULL
);

ALTER TABLE turns ADD COLUMN is_bot_initiated INTEGER NOT NULL DEFAULT 0;
