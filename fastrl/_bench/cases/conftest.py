def pytest_configure(config):
    config.pluginmanager.import_plugin("fastrl._bench.plugin")
