from dmcmc_cli.cli import main

main(prog_name="dmcmc")
