"""Other programs' files. Each format has one `Reader`, which `registry` lists."""
