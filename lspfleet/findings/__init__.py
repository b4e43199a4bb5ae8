"""Telling which findings are the same in two states, whichever server or check has made them."""
