/* A bar for each CPU. They shrink as CPUs grow in number, down to one character each. */
#pragma once

#include "client/top/line.h"
#include "client/top/selection.h"

void cpu_bars_draw(const Selection *selection, int width, int max_lines, Lines *lines);
