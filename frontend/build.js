// Builds the bundles that are committed under gpulab/. With --compare it builds elsewhere, and fails if they differ.

import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { rspack } from "@rspack/core";
import manifest from "./package.json" with { type: "json" };

const HERE = import.meta.dirname;
const PACKAGE = join(HERE, "..", "gpulab");

const COMMON = {
  mode: "production",
  context: HERE,
  devtool: false,
  resolve: { extensions: [".ts"] },
  module: {
    rules: [
      { test: /\.ts$/, loader: "builtin:swc-loader", options: { jsc: { target: "es2022" } } },
      { test: /\.css$/, type: "asset/source" },
    ],
  },
};

async function bundle(options) {
  const stats = await promisify(rspack)({ ...COMMON, ...options });
  if (stats.hasErrors() || stats.hasWarnings()) throw new Error(stats.toString("errors-warnings"));
  return stats.toJson({ assets: true }).assets.map((asset) => asset.name);
}

/** A prebuilt extension is a federated module. It bundles no library: JupyterLab lends it its own. */
async function buildExtension(folder) {
  const { name, version, description, license, devDependencies } = manifest;
  const lent = Object.keys(devDependencies).filter((each) => /^@(codemirror|jupyterlab|lezer)\//.test(each));
  const files = await bundle({
    entry: {},
    // Browsers keep these files for ever, so each version needs a name of its own.
    output: { path: join(folder, "static"), clean: true, uniqueName: name, chunkFilename: "editor.[contenthash].js" },
    plugins: [
      new rspack.container.ModuleFederationPluginV1({
        name,
        library: { type: "var", name: ["_JUPYTERLAB", name] },
        filename: "remoteEntry.[contenthash].js",
        exposes: { "./extension": "./src/editor/index.ts" },
        shared: Object.fromEntries(
          lent.map((each) => [each, { import: false, singleton: true, requiredVersion: false }]),
        ),
      }),
    ],
  });
  const _build = { load: `static/${files.find((file) => file.startsWith("remoteEntry"))}`, extension: "./extension" };
  const described = { name, version, description, license, jupyterlab: { extension: true, _build } };
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(described, null, 2)}\n`);
}

/** A plain script, which a view puts inside its HTML. */
async function buildStepper(file) {
  await bundle({ entry: "./src/stepper.ts", output: { path: join(file, ".."), filename: "stepper.js" } });
}

const BUNDLES = [
  ["labextension", buildExtension],
  ["display/stepper.js", buildStepper],
];

if (process.argv.includes("--compare")) {
  const scratch = mkdtempSync(join(tmpdir(), "gpulab-"));
  for (const [output, build] of BUNDLES) {
    await build(join(scratch, output));
    if (spawnSync("diff", ["-rq", join(PACKAGE, output), join(scratch, output)], { stdio: "inherit" }).status !== 0) {
      console.error(`gpulab/${output} does not match its source. Run \`make frontend\`, and commit the result.`);
      process.exitCode = 1;
    }
  }
  rmSync(scratch, { recursive: true });
} else {
  for (const [output, build] of BUNDLES) await build(join(PACKAGE, output));
}
