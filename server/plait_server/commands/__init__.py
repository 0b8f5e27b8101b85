"""One module for each subcommand of `plait`, imported only when it is chosen."""
