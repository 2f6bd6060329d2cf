/* Text on its way to a shell: through ssh, or in a command that is shown for the user to paste. */
#pragma once

/* An allocated copy that a shell takes as one word, in quotes only if it needs them. */
char *shell_quote(const char *text);
