from webhook._cli.main import main

main(prog_name="willrun")
