# The 3t2FTS-v2 paper's protocol, at one of the three settings that it reports as best.
transform: 2did
model: resnet50.tv_in1k
cv: 2
epochs: 100
batch_size: 16
optimizer: rmsprop
learning_rate: 0.001
drop_factor: 0.8
