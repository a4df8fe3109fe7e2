"""Run gmia-dist on workers that Slurm starts, and release them when it ends."""

import subprocess
from pathlib import Path

import click
from dask_jobqueue import SLURMCluster
from distributed import Client

import gmia_dist

LOOPBACK = "127.0.0.1:0"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("source")
@click.argument("store")
@click.option("--config", metavar="FILE", help="TOML settings, as for `gmia-dist run`.")
@click.option("--jobs", type=click.IntRange(1), default=4, help="Slurm jobs to submit.")
@click.option("--cores", type=click.IntRange(1), default=8, help="Workers in each job.")
@click.option("--memory", default="16GiB", help="Memory of each job.")
@click.option("--walltime", default="01:00:00", help="Time limit of each job.")
@click.option("--queue", help="The Slurm partition.")
@click.option("--account", help="The account to charge.")
@click.option("--interface", help="The network that joins this node to the workers, such as ib0.")
def main(
    source: str, store: str, config: str | None, jobs: int, cores: int, **job: str | None
) -> None:
    logs = Path("gmia-dist-slurm").resolve()
    logs.mkdir(mode=0o700, exist_ok=True)
    cluster = SLURMCluster(
        job_name="gmia-dist",
        cores=cores,
        processes=cores,
        # Other users share these nodes, and an open Dask port would run their code as you.
        security=True,
        shared_temp_directory=str(logs),
        scheduler_options={"dashboard_address": LOOPBACK},
        worker_extra_args=["--dashboard-address", LOOPBACK],
        log_directory=str(logs),
        **job,
    )
    with cluster, Client(cluster) as client:
        # dask-jobqueue would only log a refusal, and leave us waiting for ever.
        if subprocess.run(
            ["sbatch", "--test-only"], input=cluster.job_script(), text=True
        ).returncode:
            raise click.ClickException("Slurm refuses such a job. Check --queue and its limits.")
        cluster.scale(jobs=jobs)
        port = client.scheduler_info()["services"]["dashboard"]
        click.echo(f"Waiting for a job to start. Dashboard: http://127.0.0.1:{port}", err=True)
        client.wait_for_workers(1)
        try:
            click.echo(gmia_dist.run(source, store, config=config, client=client))
        except gmia_dist.GmiaError as error:
            raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
