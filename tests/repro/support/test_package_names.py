from tests.support import script


def test_an_import_gives_our_loaded_package_or_the_projects_own(tmp_path):
    (tmp_path / "stress").mkdir()
    (tmp_path / "stress/__init__.py").write_text("whose = 'theirs'")
    (tmp_path / "repro.py").write_text("whose = 'theirs'")
    source = f"""
        import sys
        import repro as our_repro, stress as our_stress
        from repro._support import release_package_names

        release_package_names()
        import repro, stress
        assert (repro, stress) == (our_repro, our_stress)

        release_package_names()
        sys.path.insert(0, {str(tmp_path)!r})
        import repro, stress
        from repro._support import InputError
        release_package_names()
        print(sys.modules["repro"].whose, sys.modules["stress"].whose)
    """
    assert script(source) == "theirs theirs\n"
