// outer → inner, for a stretch of the process's CPU time.
function inner() {
  let x = 0;
  for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0;
  return x;
}

function outer() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 800000) inner();
}

outer();
