# Each is test-NAME.c, with what it links.
unit_tests = [
  ['archive', proto],
  ['history', history_core],
  ['base', proto],
  ['codec', proto],
  ['events', daemon_core],
  ['stat', client_core],
  ['kernel', proto],
  ['kernel-names', daemon_core],
  ['relay', history_core],
  ['resolver', daemon_core],
  ['resolver-parsers', daemon_core],
  ['times', client_core],
  ['viewer', client_core],
  ['waits', daemon_core],
  ['window', daemon_core],
]

cmocka = dependency('cmocka', required: false, disabler: true)
foreach unit : unit_tests
  name = 'test-' + unit[0]
  executable(name, name + '.c', dependencies: [cmocka, unit[1]])
endforeach
