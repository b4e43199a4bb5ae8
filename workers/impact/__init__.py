"""Which other files an edit can have broken, judged from their text."""
