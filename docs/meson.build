scdoc = find_program('scdoc', native: true, required: false, disabler: true)

foreach page : ['cpuprof.1', 'cpuprofd.8']
  custom_target(
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
