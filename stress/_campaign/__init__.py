"""Campaigns: many runs of a workload or a command, on real threads, each watched for a hang.

    the command --- a keeper for each job --- a child, or the user's command and all it starts

`conduct` deals seeds to keepers, here (`local`) or through Dask (`cluster`), and counts what comes
back. A keeper is a process that runs one thing at a time (`runners`), decides whether it hangs
(`watch`), and answers for every process beneath it (`processes`).
"""
