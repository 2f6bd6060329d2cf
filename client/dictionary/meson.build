descriptions = files('../../data/descriptions.json')
install_data(descriptions)

client_sources += files('../commands/dict.c', 'category.c', 'collect.c', 'dictionary-parse.c', 'dictionary.c')
# Built in too, so that the program needs no file beside it.
client_sources += custom_target(
  input: descriptions,
  output: 'descriptions.h',
  command: list_bytes,
  capture: true,
)
