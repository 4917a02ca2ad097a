// Usage: node builder/bundle.mjs OUTPUT_DIRECTORY ENTRY_POINT...
import { build } from "esbuild";

const [outdir, ...entryPoints] = process.argv.slice(2);

await build({
  entryPoints,
  outdir,
  entryNames: "[name]",
  bundle: true,
  minify: true,
  sourcemap: true,
  format: "esm",
  target: ["es2022", "safari16.4"], // Also flattens nested CSS, and adds its prefixes.
  external: ["node:*", "ws"], // Pyodide's loader names these, and imports them only under node.
  loader: { ".svg": "file", ".png": "file", ".woff2": "file", ".py": "text" },
}).catch(() => {
  process.exitCode = 1; // esbuild has printed the errors.
});
