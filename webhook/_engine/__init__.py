"""Request in, decision out. The server and the command line are shells over this."""
