-- A token is the serial of a firing and that of one of its deliveries. pack_token in pack.c reads it.
local function token_of(task, pushed)
    return string.format('%d-%d', task.firing, pushed)
end
