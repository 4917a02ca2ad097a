// Runs pyodide-build's py-compile inside Pyodide, since bytecode is tied to the Python version.
import { loadPyodide } from "pyodide";

const [archiveDirectory, compilerDirectory, stdLibURL, optimize] = process.argv.slice(2);
const pyodide = await loadPyodide({ stdLibURL, env: { PYTHONOPTIMIZE: optimize } });
pyodide.mountNodeFS("/archives", archiveDirectory);
pyodide.mountNodeFS("/compiler", compilerDirectory);

const sys = pyodide.pyimport("sys");
sys.path.append("/compiler");
sys.dont_write_bytecode = false; // The compiler's own bytecode makes the next build quick.

try {
  const command = pyodide.pyimport("pyodide_build.cli.py_compile").main;
  const flags = pyodide.toPy(["/archives", "--silent", "--compression-level=0"]);
  command.callKwargs(flags, { standalone_mode: false });
} catch (error) {
  console.error(error.message.split("\n").slice(-8).join("\n"));
  process.exitCode = 1;
}
