// A search that found nothing has no run to show.
if (data) {
  const run = player(document.getElementById("run"), [data]);
  run.seek(run.last);
}
