from fieldcast_edge.daemon.config_watcher import ConfigWatcher


def test_change_is_reported_once_after_the_file_is_stable(tmp_path):
    path = tmp_path / "gateway.toml"
    path.write_text("")
    watcher = ConfigWatcher(path)
    results = [watcher.poll()]
    for text in ("[site", "[site]"):
        path.write_text(text)
        results.append(watcher.poll())
    results += [watcher.poll(), watcher.poll()]
    assert results == [False, False, False, True, False]
