"""The programs behind tools/accuracy, tools/bench and tools/chaos."""
