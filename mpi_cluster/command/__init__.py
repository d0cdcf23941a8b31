"""The main job: its plan, its stages, what it tells the user, and how it ends."""
