import os
import shutil

import pytest

# ONNX Runtime reads this when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.register_assert_rewrite("driver", "node_suite", "oracle")

import driver  # noqa: E402
import networks  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the tests that download and export real models")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        for item in items:
            if item.get_closest_marker("full"):
                item.add_marker(pytest.mark.skip(reason="is slow or needs real models: run tools/test --full"))


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    if not driver.AIRC.exists():
        pytest.exit(f"there is no {driver.AIRC}: run tools/test, or set AIRC", returncode=1)
    with pytest.MonkeyPatch.context() as patch:
        # A cache of its own, so that no run passes on what an earlier one compiled.
        patch.setenv("AIRC_CACHE", str(tmp_path_factory.mktemp("cache")))
        # Tests use more threads than there may be cores, where spinning is slow.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        # Small models would otherwise stay on one thread.
        patch.setenv("CFLAGS", "-O2 -Wall -DAIRC_MIN_TASKS=0")
        patch.setenv("AIRC", str(driver.AIRC))
        yield


@pytest.fixture(scope="session")
def lookup_model(tmp_path_factory):
    return networks.lookup().save(tmp_path_factory.mktemp("lookup") / "lookup.onnx")


@pytest.fixture(scope="session")
def lookup_folder(lookup_model):
    """The lookup model, compiled and built, for 1 to 8 rows. Tests must not change it."""
    return driver.make(driver.compile_model(lookup_model, lookup_model.parent / "out", "--dim", "rows=1:8"))


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A prefix that airc was installed to, and that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    driver.execute("cmake", "--install", driver.build_folder(), "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def browser():
    driver.require("chromium")
    # Imported here, so that the other tests can be collected without it.
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))
