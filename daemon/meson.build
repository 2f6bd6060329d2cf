executable('cpuprofd', 'main.c', dependencies: layer['daemon/serve'], install: true)
