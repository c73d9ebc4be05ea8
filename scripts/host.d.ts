// The two modules that ComfyUI's frontend serves to extensions.
declare module "*/scripts/api.js" {
  export const api: any;
}
declare module "*/scripts/app.js" {
  export const app: any;
}
