"""One module per command, each listed in `cli.app`.

A command's docstring is its help text. It imports heavy libraries only when it runs, which keeps
`--help` fast.
"""
