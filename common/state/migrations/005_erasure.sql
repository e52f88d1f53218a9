-- See erasure.py.
ALTER TABLE instance ADD COLUMN erasure_step INTEGER NOT NULL DEFAULT 0;
ALTER TABLE instance ADD COLUMN pruned_at REAL NOT NULL DEFAULT 0;      -- when expired text was last deleted
ALTER TABLE instance ADD COLUMN rewritten_at REAL NOT NULL DEFAULT 0;   -- when that last caused a rewrite
