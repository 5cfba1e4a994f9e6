from tests.cli.conftest import cli, data_dir, go_live, go_local, spawn, start_gateway  # noqa: F401
