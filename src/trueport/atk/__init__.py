"""What ATK defines beyond its file format: plugins, executors, standards and Ascend's names."""
