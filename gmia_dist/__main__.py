from gmia_dist.cli import main

main(prog_name="gmia-dist")
