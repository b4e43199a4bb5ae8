"""How much of a tree is listed, watched and read. The coordinator and the workers have the same limits."""

# Of a file that a server is shown.
MAX_SOURCE_BYTES = 4 * 2**20
# Of a file that we only search or parse, such as a lock file.
MAX_TEXT_BYTES = 64 * 2**20
# Of a file that is no source, for its text to be copied before a step. And of all such files at one look.
MAX_DATA_FILE_BYTES = 2**19
MAX_DATA_BYTES = 16 * 2**20
# The files and folders of a work tree whose steps are followed.
MAX_TREE_ENTRIES = 500_000
# The files of a folder that is followed although nothing is known to import from it.
MAX_EXTRA_FILES = 5000
# The folders outside the root that are followed.
MAX_NEIGHBOURS = 200
# The coordinator watches only trees of this many folders. A smaller one is scanned quickly, and the user's
# inotify instances and watches are limited. Servers need them more.
WATCHED_FOLDERS = range(300, 10_000)
# It also watches a tree of fewer folders if that has this many files.
WATCHED_FILES = 1000
# The folders of installed packages that one process watches. Those beyond it are looked at less cheaply.
MAX_PACKAGE_WATCHES = 3000
