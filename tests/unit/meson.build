# Each is test-NAME.c, with what it links.
unit_tests = [
  ['archive', layer['proto/wire']],
  ['heap-blocks', layer['daemon/serve']],
  ['history', layer['daemon/keep']],
  ['base', layer['proto/wire']],
  ['codec', layer['proto/wire']],
  ['events', layer['daemon/serve']],
  ['flow', [layer['daemon/resolver'], dependency('capstone', include_type: 'system')]],
  ['invocation', layer['daemon/collect']],
  ['idle-check', layer['daemon/collect']],
  ['stat', client_core],
  ['kernel', layer['proto/wire']],
  ['kernel-names', layer['daemon/serve']],
  ['memory', layer['daemon/resolver']],
  ['merge', layer['proto/wire']],
  ['order', [layer['daemon/collect'], declare_dependency(link_args: '-Wl,--wrap=clock_gettime')]],
  ['reader', [layer['daemon/broker'], declare_dependency(link_args: '-Wl,--wrap=pread64')]],
  ['resolver', [layer['daemon/collect'], layer['daemon/resolver']]],
  ['resolver-parsers', [layer['daemon/collect'], layer['daemon/resolver']]],
  ['times', client_core],
  ['viewer', client_core],
  ['waits', layer['daemon/serve']],
  ['window', layer['daemon/serve']],
]

cmocka = dependency('cmocka', required: false, disabler: true)
foreach unit : unit_tests
  name = 'test-' + unit[0]
  # cmocka 2 deprecates assert_in_range(), whose successors cmocka 1 lacks.
  executable(name, name + '.c', dependencies: [cmocka, unit[1]], c_args: '-DCMOCKA_DISABLE_DEPRECATION_WARNINGS')
endforeach
