"""Starting a program so that it can do no more than check code. `launcher.py` is the way in."""
