#include "codegen/llvm/loader.h"

#include "base/containers.h"
#include "codegen/llvm/relocate.h"

#include <elf.h>
#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>

// A search of the process would miss a libm that only this library has loaded. LLVM turns some calls into others.
// clang-format off
#define BOTH(name) {#name, (void (*)(void))(name)}, {#name "f", (void (*)(void))name##f}
static const struct { const char *name; void (*address)(void); } libm[] = {
    BOTH(exp), BOTH(exp2), BOTH(exp10), BOTH(expm1), BOTH(log), BOTH(log1p), BOTH(erf), BOTH(pow), BOTH(sqrt),
    BOTH(cbrt), BOTH(sin), BOTH(cos), BOTH(sincos), BOTH(tan), BOTH(asin), BOTH(acos), BOTH(atan), BOTH(atan2),
    BOTH(sinh), BOTH(cosh), BOTH(tanh), BOTH(asinh), BOTH(acosh), BOTH(atanh),
    BOTH(floor), BOTH(ceil), BOTH(trunc), BOTH(rint), BOTH(fmod),
};
// clang-format on

enum { MOST_ALIGNMENT = 4096, MOST_BYTES = 1 << 30 };

typedef struct exported {
  const char *name;
  void *address;
} exported;

struct cinn_loaded_object {
  unsigned char *mapping; // a stub for each symbol, then the sections
  size_t size;
  CINN_VECTOR(exported) exports;
};

typedef struct loader {
  cinn_context *context;
  cinn_bytes file;
  cinn_loaded_object *object;
  Elf64_Shdr *sections; // copies, whose sh_addr becomes a place in the mapping
  size_t section_count, symbol_count;
  const Elf64_Shdr *symbols, *section_names;
} loader;

#define REFUSE(context, format, ...)                                                                                   \
  cinn_raise(context, CINN_INTERNAL_ERROR, CINN_NOWHERE, "cannot load compiled code: " format, __VA_ARGS__)

static void require(const loader *self, bool holds) {
  if (!holds) REFUSE(self->context, "%s", "the object file is damaged");
}

static const unsigned char *bytes_at(const loader *self, uint64_t offset, uint64_t size) {
  require(self, offset <= self->file.size && size <= self->file.size - offset);
  return self->file.data + offset;
}

static const Elf64_Shdr *section_at(const loader *self, size_t index) {
  require(self, index < self->section_count);
  return &self->sections[index];
}

// A copy, since the file's bytes need not be aligned.
static void read_item(const loader *self, const Elf64_Shdr *table, size_t index, void *item, size_t size) {
  memcpy(item, bytes_at(self, table->sh_offset, table->sh_size) + index * size, size);
}

static const char *name_at(const loader *self, const Elf64_Shdr *names, size_t offset) {
  const unsigned char *text = bytes_at(self, names->sh_offset, names->sh_size);
  require(self, offset < names->sh_size && !text[names->sh_size - 1]);
  return (const char *)text + offset;
}

static void read_sections(loader *self) {
  Elf64_Ehdr header;
  memcpy(&header, bytes_at(self, 0, sizeof header), sizeof header);
  require(self, !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_type == ET_REL);
  self->section_count = header.e_shnum;
  self->sections = cinn_copy(self->context, bytes_at(self, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)),
                             header.e_shnum, sizeof(Elf64_Shdr));
  self->section_names = section_at(self, header.e_shstrndx);
  size_t table = 0;
  while (section_at(self, table)->sh_type != SHT_SYMTAB) table++;
  self->symbols = &self->sections[table];
  require(self, self->symbols->sh_size <= self->file.size);
  self->symbol_count = self->symbols->sh_size / sizeof(Elf64_Sym);
}

static size_t lay_out(const loader *self) {
  size_t size = self->symbol_count * sizeof(cinn_stub);
  for (Elf64_Shdr *section = self->sections; section < self->sections + self->section_count; section++) {
    if (!(section->sh_flags & SHF_ALLOC)) continue;
    const char *name = name_at(self, self->section_names, section->sh_name);
    if (section->sh_flags & SHF_WRITE && section->sh_size && strncmp(name, ".data.rel.ro", strlen(".data.rel.ro")) != 0)
      REFUSE(self->context, "it has variables, in %s", name);
    require(self, section->sh_addralign <= MOST_ALIGNMENT && section->sh_size <= MOST_BYTES);
    section->sh_addr = size + (section->sh_addralign ? -size % section->sh_addralign : 0);
    size = section->sh_addr + section->sh_size;
  }
  return size;
}

static void unmap(void *resource) {
  cinn_loaded_object *object = resource;
  if (object->mapping) munmap(object->mapping, object->size);
}

static void map_sections(const loader *self) {
  cinn_loaded_object *object = self->object;
  object->size = lay_out(self);
  cinn_defer(self->context, unmap, object);
  void *mapping = mmap(NULL, object->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) cinn_raise(self->context, CINN_OUT_OF_MEMORY, CINN_NOWHERE, "out of memory");
  object->mapping = mapping;
  for (const Elf64_Shdr *section = self->sections; section < self->sections + self->section_count; section++)
    if (section->sh_flags & SHF_ALLOC && section->sh_type != SHT_NOBITS)
      memcpy(object->mapping + section->sh_addr, bytes_at(self, section->sh_offset, section->sh_size),
             section->sh_size);
}

static uintptr_t find_in_libm(const loader *self, const char *name) {
  for (int i = 0; i < CINN_COUNT(libm); i++)
    if (!strcmp(libm[i].name, name)) return (uintptr_t)libm[i].address;
  REFUSE(self->context, "it needs %s", name);
}

static cinn_stub *stub_of(const loader *self, size_t symbol) {
  require(self, symbol < self->symbol_count);
  return (cinn_stub *)self->object->mapping + symbol;
}

static void resolve_symbols(const loader *self) {
  for (size_t i = 1; i < self->symbol_count; i++) {
    Elf64_Sym symbol;
    read_item(self, self->symbols, i, &symbol, sizeof symbol);
    const char *name = name_at(self, section_at(self, self->symbols->sh_link), symbol.st_name);
    if (symbol.st_shndx == SHN_UNDEF) {
      *stub_of(self, i) = cinn_stub_to(find_in_libm(self, name));
    } else if (ELF64_ST_TYPE(symbol.st_info) != STT_FILE) {
      const Elf64_Shdr *section = section_at(self, symbol.st_shndx);
      if (!(section->sh_flags & SHF_ALLOC)) continue;
      require(self, symbol.st_value <= section->sh_size);
      unsigned char *address = self->object->mapping + section->sh_addr + symbol.st_value;
      *stub_of(self, i) = cinn_stub_to((uintptr_t)address);
      if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL) continue;
      exported found = {cinn_format(self->context, "%s", name), address};
      CINN_PUSH(self->context, self->object->exports, found);
    }
  }
}

static void relocate_section(const loader *self, const Elf64_Shdr *table) {
  const Elf64_Shdr *section = section_at(self, table->sh_info);
  if (!(section->sh_flags & SHF_ALLOC)) return;
  for (size_t i = 0; i < table->sh_size / sizeof(Elf64_Rela); i++) {
    Elf64_Rela item;
    read_item(self, table, i, &item, sizeof item);
    uint32_t type = ELF64_R_TYPE(item.r_info);
    require(self, item.r_offset < section->sh_size &&
                      (size_t)cinn_relocation_bytes(type) <= section->sh_size - item.r_offset);
    if (!cinn_relocate(type, self->object->mapping + section->sh_addr + item.r_offset,
                       stub_of(self, ELF64_R_SYM(item.r_info)), item.r_addend))
      REFUSE(self->context, "a relocation of type %u is unknown or out of reach", type);
  }
}

cinn_loaded_object *cinn_object_load(cinn_context *context, cinn_bytes object) {
  cinn_loaded_object *loaded = CINN_NEW(context, cinn_loaded_object);
  loader self = {.context = context, .file = object, .object = loaded};
  read_sections(&self);
  map_sections(&self);
  resolve_symbols(&self);
  for (size_t i = 0; i < self.section_count; i++)
    if (self.sections[i].sh_type == SHT_RELA) relocate_section(&self, &self.sections[i]);
  __builtin___clear_cache((char *)loaded->mapping, (char *)loaded->mapping + loaded->size);
  if (mprotect(loaded->mapping, loaded->size, PROT_READ | PROT_EXEC))
    cinn_raise(context, errno == ENOMEM ? CINN_OUT_OF_MEMORY : CINN_UNSUPPORTED, CINN_NOWHERE,
               "this process may not map more code to run");
  return loaded;
}

void *cinn_object_symbol(cinn_context *context, cinn_loaded_object *object, const char *name) {
  CINN_EACH (each, object->exports)
    if (!strcmp(each->name, name)) return each->address;
  REFUSE(context, "it lacks %s", name);
}
