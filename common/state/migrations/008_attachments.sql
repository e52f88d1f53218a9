-- Images, PDFs and uploaded tables. A turn refers to one by its id, which is therefore never reused.
CREATE TABLE attachments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sender_id INTEGER NOT NULL REFERENCES senders ON DELETE CASCADE,
    created_at REAL NOT NULL,
    table_number INTEGER,                       -- 1 for `upload`, 2 for `upload_2`; NULL unless a table
    table_columns TEXT,                         -- JSON
    content BLOB NOT NULL                       -- the file, or a table's rows as JSON
);
CREATE INDEX attachments_sender ON attachments (sender_id);
