"""What any layer may use: compiling, threads, checks and files. Nothing here knows of ratings."""
