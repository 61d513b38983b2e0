"""The engine of a build. `build.py` shows the flow; each other file is one of its steps."""
