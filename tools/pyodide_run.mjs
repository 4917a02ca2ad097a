// Runs a Python file on the browser's own runtime, with numpy and this checkout's lab/ source.
// The checkout, the script's directory and the working directory keep their paths.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { loadPyodide } from "pyodide";

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const buildDirectory = join(root, "static", "built");
const manifestPath = join(buildDirectory, "manifest.json");
const [script, ...args] = process.argv.slice(2);

function exitWithError(message) {
  console.error(message);
  process.exit(1);
}

if (!script || !existsSync(script))
  exitWithError("Usage: node tools/pyodide_run.mjs SCRIPT.py [ARGS...]");
if (!existsSync(manifestPath)) exitWithError("The runtime is not built yet: run `make build`.");

const manifest = JSON.parse(readFileSync(manifestPath, "utf8"));
const pyodide = await loadPyodide({ stdLibURL: join(buildDirectory, manifest.stdlib.path) });
const wheels = [manifest.numpy, manifest.msgspec].map(({ path }) => join(buildDirectory, path));
await pyodide.loadPackage(wheels, { messageCallback() {} });

const directories = [...new Set([root, dirname(resolve(script)), process.cwd()])];
for (const directory of directories) {
  if (!directories.some((outer) => directory.startsWith(`${outer}/`)))
    pyodide.mountNodeFS(directory, directory);
}
pyodide.FS.chdir(process.cwd());

const sys = pyodide.pyimport("sys");
sys.path.insert(0, root);
sys.argv = pyodide.toPy([script, ...args]);
try {
  pyodide.pyimport("runpy").run_path.callKwargs(resolve(script), { run_name: "__main__" });
} catch (error) {
  if (error.type !== "SystemExit" || sys.last_exc.code) exitWithError(error.message);
}
