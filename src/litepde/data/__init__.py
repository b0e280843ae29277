"""From files and arrays to a `Dataset`. Nothing here imports torch until a `.pt` file is read."""
