-- The code that the sender chose with /language, or '' for none.
ALTER TABLE senders ADD COLUMN language TEXT NOT NULL DEFAULT '';
-- The supported language that the platform last reported for the sender, or '' for none.
ALTER TABLE senders ADD COLUMN platform_language TEXT NOT NULL DEFAULT '';
