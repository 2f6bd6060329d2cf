/* The process that reads users' files and stacks. It holds only caches, so it can be killed at any time. */
#pragma once

/* Serves the daemon until it hangs up, and returns an exit status. */
int child_main(void);
