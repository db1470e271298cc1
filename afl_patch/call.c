  sidecar_ran(fsrv, fsrv == &afl->fsrv && !afl->stop_soon, RESULT);
