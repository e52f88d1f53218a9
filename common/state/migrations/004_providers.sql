ALTER TABLE providers ADD COLUMN fallback_id INTEGER REFERENCES providers ON DELETE SET NULL;
-- The wait for the first token. NULL for the default.
ALTER TABLE providers ADD COLUMN timeout_seconds INTEGER;
ALTER TABLE providers ADD COLUMN transcription_model TEXT;

-- The part of `tokens` that was read from the provider's prompt cache.
ALTER TABLE usage ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE senders ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;

-- Whether `provider_id` was chosen with /provider, and not only implied by /model.
ALTER TABLE senders ADD COLUMN is_provider_pinned INTEGER NOT NULL DEFAULT 0;
UPDATE senders SET is_provider_pinned = 1 WHERE provider_id NOT NULL;

-- Whether the provider rejected the content of the chat's latest request.
ALTER TABLE senders ADD COLUMN was_rejected INTEGER NOT NULL DEFAULT 0;

-- How much of the turn the model receives: 0 all, 1 short results, 2 text only, 3 nothing.
ALTER TABLE turns ADD COLUMN compaction INTEGER NOT NULL DEFAULT 0;
CREATE INDEX turns_in_context ON turns (sender_id) WHERE compaction < 3;
