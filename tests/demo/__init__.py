"""`./run demo`: a chat in the terminal, through the real Telegram worker and fake servers."""
