"""One module per command. `cli.main` imports only the selected one."""
