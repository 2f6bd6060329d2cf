client_sources += files('checks.c', 'daemon.c', 'doctor.c', 'machine.c', 'packages.c', 'symbols.c')
