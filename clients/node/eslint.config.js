import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import typescript from "typescript-eslint";

// typescript-eslint needs the compiler API of TypeScript 6, which package.json therefore installs as "typescript".
// The command tsc is TypeScript 7.
export default defineConfig([
  globalIgnores(["dist"]),
  {
    files: ["**/*.ts"],
    extends: [js.configs.recommended, typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: { curly: ["error", "multi-line"], eqeqeq: "error" },
  },
]);
